import type * as models from "../types/models.js";
import type { Http } from "./http.js";
/** @import * as models from "../types/models.js" */
/** @import { Http } from "./http.js" */
import { Files } from "./files.js";
export type RunOptions = models.RunOptions & {
    signal?: AbortSignal;
};
/** @typedef {models.RunOptions & { signal?: AbortSignal }} RunOptions */
/**
 * @param {Http} http
 * @param {string} code
 * @param {RunOptions} options
 * @returns {Promise<models.Run>}
 */
export declare function runToEnd(http: Http, code: string, { signal, ...options }: RunOptions): Promise<models.Run>;
/** An interpreter that keeps its variables. `await using` ends it. */
export declare class Kernel {
    #private;
    id: string;
    info: models.Kernel;
    files: Files;
    /**
     * @param {Http} http
     * @param {models.Kernel} info
     */
    constructor(http: Http, info: models.Kernel);
    /**
     * @param {string} code
     * @param {RunOptions} [options]
     * @returns {Promise<models.Run>}
     */
    run(code: string, options?: RunOptions): Promise<models.Run>;
    /** Stops the code that is running, and keeps the variables. */
    interrupt(): Promise<void>;
    end(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
}
