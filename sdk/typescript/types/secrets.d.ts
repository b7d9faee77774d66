import type { NewSecret, SecretSummary } from "../types/models.js";
import type { Http } from "./http.js";
export declare class Secrets {
    #private;
    /** @param {Http} http */
    constructor(http: Http);
    /**
     * Stores a secret. The answer has the `placeholder` that stands for it.
     *
     * @param {string} name
     * @param {NewSecret} secret
     * @returns {Promise<SecretSummary>}
     */
    put(name: string, secret: NewSecret): Promise<SecretSummary>;
    /** @returns {Promise<SecretSummary[]>} */
    list(): Promise<SecretSummary[]>;
    /** @param {string} name */
    remove(name: string): Promise<void>;
}
