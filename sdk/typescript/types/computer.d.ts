import type { ComputerResult } from "../types/models.js";
import type { Http } from "./http.js";
/** @import { ComputerResult } from "../types/models.js" */
/** @import { Http } from "./http.js" */
/**
 * Takes a model's actions as they come. Each method returns the screen afterwards. If an action
 * fails, its result has `failed_index` and `results`, which are for the model to read. Pass
 * `confirmed` only once the user has agreed to an action for which the provider asks for confirmation.
 */
export declare class Computer {
    #private;
    /**
     * @param {Http} http
     * @param {string} sessionPath
     */
    constructor(http: Http, sessionPath: string);
    /** @returns {Promise<ComputerResult>} The screen, whose `width` and `height` the model must be told. */
    screenshot(): Promise<ComputerResult>;
    /**
     * @param {object} toolUse A `tool_use` block, or its `input`.
     * @returns {Promise<ComputerResult>}
     */
    anthropic(toolUse: object): Promise<ComputerResult>;
    /**
     * @param {object} computerCall A `computer_call` item, or one of its actions.
     * @param {{confirmed?: boolean}} [options]
     * @returns {Promise<ComputerResult>}
     */
    openai(computerCall: object, { confirmed }?: {
        confirmed?: boolean;
    }): Promise<ComputerResult>;
    /**
     * @param {object} functionCall
     * @param {{confirmed?: boolean}} [options]
     * @returns {Promise<ComputerResult>}
     */
    gemini(functionCall: object, { confirmed }?: {
        confirmed?: boolean;
    }): Promise<ComputerResult>;
}
