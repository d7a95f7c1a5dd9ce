// Sends a file to the server's copy of OpenAI's API, and yields its events as they come.
export async function* transcribe(file, fields, token, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, stream: true })) body.append(name, value);
  body.append("file", file);
  const response = await fetch(`v1/audio/transcriptions?${new URLSearchParams({ token })}`, { method: "POST", body, signal });
  if (!response.ok) throw new Error((await response.json()).error.message);

  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n\n");
    unfinished = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line.slice("data: ".length)))) {
      if (event.error) throw new Error(event.error.message);
      yield event;
      if (event.type === "transcript.text.done") return;
    }
  }
  throw new Error("the connection was lost");
}
