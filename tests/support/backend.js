// The backend under test, and what this host lacks for one.

import { existsSync } from "node:fs";

export const backend = process.env.TEST_BACKEND ?? "jail";
export const isRoot = process.getuid() === 0;
export const inLab = Boolean(process.env.TEST_LAB);

export const imageDir = process.env.GLOVEBOX_IMAGE_DIR;
export const hasImage = Boolean(imageDir) && existsSync(`${imageDir}/current`);

/** Options for a test that is skipped, with `why`, unless `condition` holds. */
export const onlyIf = (condition, why) => ({ skip: !condition && why });
