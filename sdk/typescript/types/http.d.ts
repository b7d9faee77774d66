import type { Problem } from "../types/models.js";
export type RequestOptions = {
    /**
     * Values that are null or undefined are left out.
     */
    query?: object;
    /**
     * A body to send as JSON.
     */
    json?: unknown;
    /**
     * A body to send as it is.
     */
    body?: BodyInit | Uint8Array | AsyncIterable<Uint8Array>;
    signal?: AbortSignal;
};
/** @import { Problem } from "../types/models.js" */
/**
 * @typedef {object} RequestOptions
 * @property {object} [query] Values that are null or undefined are left out.
 * @property {unknown} [json] A body to send as JSON.
 * @property {BodyInit | Uint8Array | AsyncIterable<Uint8Array>} [body] A body to send as it is.
 * @property {AbortSignal} [signal]
 */
/** The server refused a request. */
export declare class GloveboxError extends Error {
    status: number;
    /** The stable name of the reason, such as `stale_ref`. */
    code: string;
    detail: string;
    /** The rule that decided, if a policy did. */
    rule: string | null;
    /** Finds the request in the server's log. */
    request_id: string | null;
    retry_after_s: number | null;
    /**
     * @param {Response} response
     * @param {Partial<Problem>} problem Empty if something in between answered, such as a proxy.
     */
    constructor(response: Response, { code, detail, ...rest }: Partial<Problem>);
}
/**
 * A template tag that makes each value one segment of a path.
 *
 * @param {TemplateStringsArray} parts
 * @param {...string} values
 * @returns {string}
 */
export declare function route(parts: TemplateStringsArray, ...values: string[]): string;
/**
 * @param {string} name
 * @returns {string}
 */
export declare function segment(name: string): string;
export declare class Http {
    #private;
    /**
     * @param {string} url
     * @param {string} key
     */
    constructor(url: string, key: string);
    /**
     * @param {string} method
     * @param {string} path
     * @param {RequestOptions} [options]
     * @returns {Promise<Response>}
     */
    send(method: string, path: string, { query, json, body, signal }?: RequestOptions): Promise<Response>;
    /**
     * @param {string} method
     * @param {string} path
     * @param {RequestOptions} [options]
     * @returns {Promise<any>}
     */
    json(method: string, path: string, options?: RequestOptions): Promise<any>;
    /**
     * @param {string} path
     * @param {object} [query]
     * @returns {Promise<Uint8Array>}
     */
    bytes(path: string, query?: object): Promise<Uint8Array>;
    /**
     * The items of a list, through all its pages.
     *
     * @param {string} path
     * @param {object} [query]
     * @returns {AsyncGenerator<any, void>}
     */
    items(path: string, query?: object): AsyncGenerator<any, void>;
}
