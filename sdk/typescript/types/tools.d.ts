import type { Called, Declaration, ToolOptions } from "../types/models.js";
import type { Http } from "./http.js";
/** A tool threw, or was stopped. */
export declare class ToolError extends Error {
    run: Called;
    /**
     * @param {string} tool
     * @param {Called} run
     */
    constructor(tool: string, run: Called);
}
export declare class Tools {
    #private;
    /** @param {Http} http */
    constructor(http: Http);
    /**
     * Registers a function as a tool, and returns a function that calls it in its sandbox. Only its
     * own text is sent, so it must import what it needs in its body.
     *
     * @template {object} Arguments
     * @template Result
     * @param {ToolOptions & { name: string, description: string }} options
     * @param {(given: Arguments) => Result} handler
     * @returns {Promise<(given: Arguments) => Promise<Awaited<Result>>>}
     */
    register<Arguments extends object, Result>(options: ToolOptions & {
        name: string;
        description: string;
    }, handler: (given: Arguments) => Result): Promise<(given: Arguments) => Promise<Awaited<Result>>>;
    /**
     * Calls any tool, and returns its result.
     *
     * @param {string} name
     * @param {object} [given]
     * @returns {Promise<unknown>}
     */
    call(name: string, given?: object): Promise<unknown>;
    /** @returns {Promise<Declaration[]>} */
    list(): Promise<Declaration[]>;
    /** @param {string} name */
    remove(name: string): Promise<void>;
}
