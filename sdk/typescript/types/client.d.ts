import type * as models from "../types/models.js";
import type { RunOptions } from "./code.js";
import type { RequestOptions } from "./http.js";
/** @import * as models from "../types/models.js" */
/** @import { RunOptions } from "./code.js" */
/** @import { RequestOptions } from "./http.js" */
import { Kernel } from "./code.js";
import { Files } from "./files.js";
import { Secrets } from "./secrets.js";
import { Session } from "./session.js";
import { Tools } from "./tools.js";
export declare class Glovebox {
    #private;
    secrets: Secrets;
    tools: Tools;
    /** @param {{ url?: string, api_key?: string }} [options] GLOVEBOX_URL and GLOVEBOX_API_KEY by default. */
    constructor({ url, api_key }?: {
        url?: string;
        api_key?: string;
    });
    /**
     * Starts a browser.
     *
     * @param {models.NewSession} [options]
     * @returns {Promise<Session>}
     */
    session(options?: models.NewSession): Promise<Session>;
    /**
     * A session that exists already.
     *
     * @param {string} id
     * @returns {Promise<Session>}
     */
    attach(id: string): Promise<Session>;
    /**
     * @param {models.ListSessionsQuery} [query]
     * @returns {AsyncGenerator<models.Session, void>} All that match, newest first.
     */
    sessions(query?: models.ListSessionsQuery): AsyncGenerator<models.Session, void>;
    /**
     * Runs code in a fresh sandbox, to its end. Code that fails is a result, not an exception.
     *
     * @param {string} code
     * @param {RunOptions} options
     * @returns {Promise<models.Run>}
     */
    run(code: string, options: RunOptions): Promise<models.Run>;
    /**
     * What a run without a session or a kernel has left. It can only be read.
     *
     * @param {models.Run} run
     * @returns {Pick<Files, "list" | "read" | "stream">}
     */
    files(run: models.Run): Pick<Files, "list" | "read" | "stream">;
    /**
     * Starts an interpreter that keeps its variables.
     *
     * @param {models.NewKernel} options
     * @returns {Promise<Kernel>}
     */
    kernel(options: models.NewKernel): Promise<Kernel>;
    /**
     * Calls any route that answers JSON, or nothing.
     *
     * @template [Answer=unknown]
     * @param {string} method
     * @param {string} path Make it with `route` if it holds ids or names.
     * @param {RequestOptions} [options]
     * @returns {Promise<Answer>}
     */
    request<Answer = unknown>(method: string, path: string, options?: RequestOptions): Promise<Answer>;
    /**
     * Calls any route, and leaves its body unread.
     *
     * @param {string} method
     * @param {string} path
     * @param {RequestOptions} [options]
     * @returns {Promise<Response>}
     */
    send(method: string, path: string, options?: RequestOptions): Promise<Response>;
}
