// Choices that a seed repeats.

import { createHash } from "node:crypto";

export class Dice {
  #throws = 0;

  /** Each `name` has its own sequence, so the order in which tasks run changes no choice. */
  constructor(seed, name) {
    this.prefix = `${seed}/${name}`;
  }

  /** A whole number from 0 up to, and without, `bound`. */
  below(bound) {
    const digest = createHash("sha256").update(`${this.prefix}/${this.#throws++}`).digest();
    return digest.readUInt32BE() % bound;
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  word() {
    return `w${this.below(2 ** 32).toString(36)}`;
  }
}
