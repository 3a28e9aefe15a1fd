// A spare's first main script, so that Node does its `--import` options before `warm.cjs` goes on.
Reflect.apply(process.emit, process, ["mcp-reload:started"]);
