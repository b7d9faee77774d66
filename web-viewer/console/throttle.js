// Bounds the requests that pushed updates cause, because those count against the tenant's rate.

/**
 * Returns a function that has `work` done: at once if it can be, or else once more when
 * `intervalMs` have passed since the last time ended. Work for a hidden tab waits until it is shown.
 *
 * @param {number} intervalMs
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 */
export function throttled(intervalMs, signal, work) {
  let isBusy = false;
  let isWanted = false;
  const runIfWanted = async () => {
    if (!isWanted || isBusy || document.hidden || signal.aborted) return;
    isWanted = false;
    isBusy = true;
    try {
      await work();
    } finally {
      setTimeout(() => {
        isBusy = false;
        runIfWanted();
      }, intervalMs);
    }
  };
  document.addEventListener("visibilitychange", runIfWanted, { signal });
  return () => {
    isWanted = true;
    runIfWanted();
  };
}
