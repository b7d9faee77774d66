import type { FileEntry } from "../types/models.js";
import type { Http } from "./http.js";
export declare class Files {
    #private;
    /**
     * @param {Http} http
     * @param {string} owner The route of what has the files.
     */
    constructor(http: Http, owner: string);
    /** @returns {Promise<FileEntry[]>} */
    list(): Promise<FileEntry[]>;
    /**
     * @param {string} path
     * @returns {Promise<Uint8Array>}
     */
    read(path: string): Promise<Uint8Array>;
    /**
     * Reads a file without holding all of it in memory.
     *
     * @param {string} path
     * @returns {AsyncGenerator<Uint8Array, void>}
     */
    stream(path: string): AsyncGenerator<Uint8Array, void>;
    /**
     * @param {string} path
     * @param {string | Uint8Array | Blob | AsyncIterable<Uint8Array>} content
     * @returns {Promise<FileEntry>}
     */
    write(path: string, content: string | Uint8Array | Blob | AsyncIterable<Uint8Array>): Promise<FileEntry>;
    /**
     * @param {string} path
     * @returns {Promise<void>}
     */
    remove(path: string): Promise<void>;
}
