/// <reference lib="esnext.disposable" preserve="true" />

export { Glovebox } from "./client.js";
export { Kernel } from "./code.js";
export { Computer } from "./computer.js";
export { Files } from "./files.js";
export { GloveboxError, route } from "./http.js";
export { Secrets } from "./secrets.js";
export { ActionError, Session } from "./session.js";
export { ToolError, Tools } from "./tools.js";
