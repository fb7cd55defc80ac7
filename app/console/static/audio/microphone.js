// Records unprocessed audio from the microphone.

// Browser audio processing distorts speech, differently on each device.
const RAW_AUDIO_CONSTRAINTS = {
  echoCancellation: false,
  noiseSuppression: false,
  autoGainControl: false,
  channelCount: 1,
};
const BITS_PER_SECOND = 128_000;
const LEVEL_INTERVAL_MS = 50;

const ERROR_MESSAGES = {
  NotAllowedError: "Permission to use the microphone was denied. Allow it in the browser's settings for this site",
  NotFoundError: "No microphone was found. Connect one",
  NotReadableError: "The microphone could not be started. Close other programs that use it",
};

async function openDevice() {
  if (!isSecureContext) {
    throw new Error(
      "Browsers allow the microphone only over HTTPS or on localhost. Open the console there, or choose a file.",
    );
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO_CONSTRAINTS });
  } catch (error) {
    throw new Error(
      `${ERROR_MESSAGES[error.name] ?? `The microphone failed (${error.name}). Try again`}, or choose a file.`,
    );
  }
}

/** Calls `onLevel(decibels, seconds)` periodically. Returns a function that stops it. */
function watchLevel(stream, onLevel) {
  const context = new AudioContext();
  const analyser = new AnalyserNode(context, { fftSize: 2048 });
  context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  const start = performance.now();
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
    onLevel(10 * Math.log10(power + 1e-12), (performance.now() - start) / 1000);
  }, LEVEL_INTERVAL_MS);
  return () => {
    clearInterval(timer);
    context.close();
  };
}

/** Record until `stop` aborts or the device disconnects, then release it. Resolves to a Blob, or null if empty. */
export async function recordAudio(stop, onLevel) {
  const stream = await openDevice();
  let stopWatching;
  try {
    if (stop.aborted) return null; // aborted during the permission prompt
    stopWatching = watchLevel(stream, onLevel);
    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: BITS_PER_SECOND });
    const chunks = [];
    recorder.ondataavailable = ({ data }) => chunks.push(data);
    stop.addEventListener("abort", () => recorder.stop());
    recorder.start();
    await new Promise((resolve) => (recorder.onstop = resolve));
    const clip = new Blob(chunks, { type: chunks[0]?.type });
    return clip.size ? clip : null;
  } finally {
    stopWatching?.();
    for (const track of stream.getTracks()) track.stop();
  }
}
