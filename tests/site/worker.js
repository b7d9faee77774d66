// Fetches each URL that it is sent, and answers the status.

self.onmessage = async ({ data, source }) => {
  const status = await fetch(data).then(
    (response) => response.status,
    () => "failed",
  );
  (source ?? self).postMessage(status);
};
