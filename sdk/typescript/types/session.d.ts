import type * as models from "../types/models.js";
import type { RunOptions } from "./code.js";
import type { Http } from "./http.js";
import { Computer } from "./computer.js";
import { Files } from "./files.js";
/** One of a list of actions failed. Those before it were carried out. */
export declare class ActionError extends Error {
    code: string | null;
    rule: string | null;
    index: number;
    acted: models.Acted;
    /**
     * @param {models.Acted} acted
     * @param {number} index
     */
    constructor(acted: models.Acted, index: number);
}
/** A browser in a sandbox. `await using` ends it. */
export declare class Session {
    #private;
    id: string;
    /** Its record, as of its creation or the last `refresh()`. */
    info: models.Session;
    files: Files;
    computer: Computer;
    /**
     * @param {Http} http
     * @param {models.Session} info
     */
    constructor(http: Http, info: models.Session);
    /** @returns {string} Where Playwright, Puppeteer or any other CDP client connects. */
    get cdp_url(): string;
    /** @returns {Promise<models.Session>} */
    refresh(): Promise<models.Session>;
    /**
     * Carries out an action, or a list of them up to the first failure.
     *
     * @param {models.Actions} actions
     * @returns {Promise<models.Acted>}
     */
    act(actions: models.Actions): Promise<models.Acted>;
    /**
     * @param {models.SnapshotQuery} [query]
     * @returns {Promise<models.Snapshot>}
     */
    snapshot(query?: models.SnapshotQuery): Promise<models.Snapshot>;
    /**
     * @param {models.ScreenshotQuery} [query]
     * @returns {Promise<Uint8Array>}
     */
    screenshot(query?: models.ScreenshotQuery): Promise<Uint8Array>;
    /**
     * Reads the text of a PDF, xlsx or docx file: a download, or one that the tab shows.
     *
     * @param {models.DocumentQuery} [query]
     * @returns {Promise<models.Document>}
     */
    document(query?: models.DocumentQuery): Promise<models.Document>;
    /**
     * Draws one page of such a file as a PNG.
     *
     * @param {models.DocumentPictureQuery} [query]
     * @returns {Promise<Uint8Array>}
     */
    documentPicture(query?: models.DocumentPictureQuery): Promise<Uint8Array>;
    /** @returns {Promise<Uint8Array>} The session's requests, as the content of a HAR file. */
    har(): Promise<Uint8Array>;
    /** @returns {AsyncGenerator<models.Event, void>} Its events so far, oldest first. */
    events(): AsyncGenerator<models.Event, void>;
    /**
     * Runs code in a sandbox of its own, with this session's files as its working folder.
     *
     * @param {string} code
     * @param {RunOptions} options
     * @returns {Promise<models.Run>}
     */
    run(code: string, options: RunOptions): Promise<models.Run>;
    /** Has it use no processor until `resume()`. */
    pause(): Promise<void>;
    resume(): Promise<void>;
    /**
     * Keeps its storage, tabs and files, for `rollBack()` and for `from_checkpoint`.
     *
     * @param {string} [name]
     * @returns {Promise<models.Checkpoint>}
     */
    checkpoint(name?: string): Promise<models.Checkpoint>;
    /**
     * Adds a scope, or the policy's scope of that name, for the rest of the session.
     *
     * @param {models.ScopeChoice} scope
     */
    narrow(scope: models.ScopeChoice): Promise<void>;
    /** @param {string} checkpoint_id */
    rollBack(checkpoint_id: string): Promise<void>;
    /** Resolves once everything of it is reclaimed. It is safe to repeat. */
    end(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
}
