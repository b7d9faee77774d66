// The picture: over WebRTC where that works, and otherwise over the WebSocket.

import { byId } from "../dom.js";

/** WebRTC has this long to itself. After that the WebSocket shows the page while it goes on trying. */
const HEAD_START_MS = 1500;

/** Even a still page sends a packet each second, so this many seconds without one is a fault. */
const SILENT_S = 3;

/** So is this many without a whole frame, as on a path that loses every large packet. */
const FROZEN_S = 8;

/** A connection that has failed is tried again after this long, and then ever less often. */
const RETRY_MS = 5000;

const BLOCKED = "UDP is not getting through";
const CODEC = "avc1.42e02a";

/** @typedef {{ label: string, why?: string }} Transport */

export class Video {
  #video = byId("video", HTMLVideoElement);
  #canvas = byId("canvas", HTMLCanvasElement);
  #connection;
  #onShown;
  /** @type {RTCPeerConnection | undefined} */
  #peer;
  /** @type {VideoDecoder | undefined} */
  #decoder;
  /**
   * While the WebSocket carries frames: in what form, and why.
   *
   * @type {{ codec?: "h264" | "jpeg", why: string, hasKey?: boolean } | undefined}
   */
  #fallback;
  #timer = 0;
  /** @type {{ hello: Hello, pause: number } | undefined} */
  #retry;
  #drawing = Promise.resolve();

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {(transport: Transport) => void} onShown
   */
  constructor(connection, onShown) {
    this.#connection = connection;
    this.#onShown = onShown;
    connection.on("hello", (hello) => {
      this.#retry = { hello, pause: RETRY_MS };
      this.#start(hello).catch((error) => this.#giveUp(`${error}`));
    });
    connection.on("answer", ({ sdp }) =>
      this.#peer?.setRemoteDescription({ type: "answer", sdp }).catch((e) => this.#giveUp(`${e}`)),
    );
    connection.on("no_webrtc", ({ detail }) => this.#giveUp(detail));
    connection.on("frame", (frame) => this.#decode(frame));
    connection.on("dropped", () => this.#stop());
    connection.on("closed", () => this.#stop());
    this.#video.addEventListener("loadeddata", () => this.#useWebrtc());
    this.#video.addEventListener("resize", () => this.#video.hidden || this.#show(this.#video));
  }

  /** @param {Hello} hello */
  async #start({ webrtc, ice_server }) {
    const codecs = (self.RTCRtpReceiver?.getCapabilities("video")?.codecs ?? []).filter(
      ({ mimeType, sdpFmtpLine = "" }) =>
        mimeType === "video/rtx" ||
        (mimeType === "video/H264" &&
          /packetization-mode=1/.test(sdpFmtpLine) &&
          /id=42/.test(sdpFmtpLine)),
    );
    if (!webrtc) return this.#fallBack("WebRTC is turned off on this server");
    if (!codecs.some(({ mimeType }) => mimeType === "video/H264")) {
      return this.#fallBack("this browser has no H.264 for WebRTC");
    }
    const peer = (this.#peer = new RTCPeerConnection({
      iceServers: ice_server ? [ice_server] : [],
    }));
    const transceiver = peer.addTransceiver("video", { direction: "recvonly" });
    transceiver.setCodecPreferences?.(codecs);
    this.#video.srcObject = new MediaStream([transceiver.receiver.track]);
    // It fails only when a newer connection has replaced this one.
    this.#video.play().catch(() => {});
    peer.onconnectionstatechange = () => {
      if (peer.connectionState === "failed") this.#giveUp(BLOCKED);
    };
    this.#timer = setTimeout(() => this.#fallBack(BLOCKED), HEAD_START_MS);
    this.#guard(peer);
    await peer.setLocalDescription();
    this.#connection.send("offer", { sdp: peer.localDescription?.sdp });
  }

  /**
   * Falls back while a connection that has worked is silent, and returns to it if it recovers.
   *
   * @param {RTCPeerConnection} peer
   */
  async #guard(peer) {
    let [last, silent, frozen] = [{ packetsReceived: 0, framesDecoded: 0 }, 0, 0];
    while (peer === this.#peer) {
      const all = [...(await peer.getStats()).values()];
      const now = { ...last, ...all.find(({ type }) => type === "inbound-rtp") };
      silent = now.packetsReceived > last.packetsReceived ? 0 : silent + 1;
      frozen = now.framesDecoded > last.framesDecoded ? 0 : frozen + 1;
      if (peer !== this.#peer) return;
      if (silent === SILENT_S || frozen === FROZEN_S) this.#fallBack(BLOCKED);
      if (this.#fallback && now.framesDecoded > last.framesDecoded) this.#useWebrtc();
      last = now;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }

  #useWebrtc() {
    if (!this.#peer || !this.#video.videoWidth) return;
    clearTimeout(this.#timer);
    if (this.#fallback) this.#connection.send("frames", { codec: null });
    this.#closeFallback();
    this.#show(this.#video);
    this.#onShown({ label: "WebRTC" });
  }

  /** @param {string} why */
  #giveUp(why) {
    if (!this.#peer && this.#fallback) return;
    this.#closePeer();
    this.#fallBack(why);
    if (!this.#retry) return;
    const { hello, pause } = this.#retry;
    this.#retry.pause = Math.min(pause * 2, 60 * RETRY_MS);
    this.#timer = setTimeout(() => this.#start(hello).catch((e) => this.#giveUp(`${e}`)), pause);
  }

  /** @param {string} why */
  async #fallBack(why) {
    if (this.#fallback) return;
    /** @type {{ codec?: "h264" | "jpeg", why: string }} */
    const fallback = (this.#fallback = { why });
    const config = { codec: CODEC, optimizeForLatency: true };
    const support = await self.VideoDecoder?.isConfigSupported(config).catch(() => undefined);
    if (this.#fallback !== fallback) return;
    fallback.codec = support?.supported ? "h264" : "jpeg";
    if (support?.supported) {
      this.#decoder = new VideoDecoder({
        output: (frame) => this.#draw(frame, frame.displayWidth, frame.displayHeight),
        error: () => this.#connection.send("frames", { codec: (fallback.codec = "jpeg") }),
      });
      this.#decoder.configure(config);
    }
    this.#connection.send("frames", { codec: fallback.codec });
  }

  /** @param {Messages["frame"]} frame */
  #decode({ isKey, data }) {
    const [fallback, decoder] = [this.#fallback, this.#decoder];
    const acknowledge = () => this.#connection.send("ack");
    if (fallback?.codec === "jpeg") {
      const decoding = createImageBitmap(new Blob([data], { type: "image/jpeg" }));
      this.#drawing = Promise.all([decoding, this.#drawing])
        .then(([bitmap]) => this.#draw(bitmap, bitmap.width, bitmap.height))
        .then(acknowledge, acknowledge);
    } else if (fallback && decoder?.state === "configured") {
      // A decoder that has fallen behind skips to the present, and does not catch up.
      const isBehind = decoder.decodeQueueSize > 30;
      if (isBehind && (fallback.hasKey || isKey)) this.#connection.send("keyframe");
      fallback.hasKey = !isBehind && (fallback.hasKey || isKey);
      const chunk = { data, timestamp: Math.round(performance.now() * 1000) };
      if (fallback.hasKey)
        decoder.decode(new EncodedVideoChunk({ ...chunk, type: isKey ? "key" : "delta" }));
      acknowledge();
    }
  }

  /**
   * @param {VideoFrame | ImageBitmap} picture
   * @param {number} width
   * @param {number} height
   */
  #draw(picture, width, height) {
    if (this.#fallback) {
      this.#paint(picture, width, height);
      const form = this.#fallback.codec === "jpeg" ? "JPEG" : "H.264";
      this.#onShown({
        label: "WebSocket",
        why: `${form} over WebSocket, because ${this.#fallback.why}.`,
      });
    }
    picture.close();
  }

  /**
   * @param {CanvasImageSource} picture
   * @param {number} width
   * @param {number} height
   */
  #paint(picture, width, height) {
    const canvas = this.#canvas;
    const isResized = canvas.width !== width || canvas.height !== height;
    if (isResized) Object.assign(canvas, { width, height });
    canvas.getContext("2d", { alpha: false })?.drawImage(picture, 0, 0);
    if (isResized || canvas.hidden) this.#show(canvas);
  }

  /** @param {HTMLVideoElement | HTMLCanvasElement} element */
  #show(element) {
    const isVideo = element instanceof HTMLVideoElement;
    [this.#video.hidden, this.#canvas.hidden] = [!isVideo, isVideo];
    const { style } = byId("stage");
    style.setProperty("--width", `${isVideo ? element.videoWidth : element.width}`);
    style.setProperty("--height", `${isVideo ? element.videoHeight : element.height}`);
  }

  /** The last picture stays on the canvas. */
  #closePeer() {
    const video = this.#video;
    if (!video.hidden && video.videoWidth) this.#paint(video, video.videoWidth, video.videoHeight);
    clearTimeout(this.#timer);
    this.#peer?.close();
    this.#peer = undefined;
  }

  #closeFallback() {
    if (this.#decoder?.state === "configured") this.#decoder.close();
    this.#decoder = this.#fallback = undefined;
  }

  #stop() {
    this.#closePeer();
    this.#closeFallback();
  }
}
