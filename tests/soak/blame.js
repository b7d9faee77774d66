/** Pairs failures with faults, so that no fault accounts for two. */
export class Blame {
  /** For each fault that is taken, all the faults that its failure fits. */
  #taken = new Map();

  /**
   * Finds a failure one of the faults that `fit` it, and answers whether it could. Failures are
   * noticed in any order, so an earlier one may have to move to another fault that fits it.
   */
  assign(fit, tried = new Set()) {
    for (const fault of fit) {
      if (tried.has(fault)) continue;
      tried.add(fault);
      if (this.#taken.has(fault) && !this.assign(this.#taken.get(fault), tried)) continue;
      this.#taken.set(fault, fit);
      return true;
    }
    return false;
  }
}
