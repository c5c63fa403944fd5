pods:
- delays: {pull: 1s-3s, start: 300ms-800ms, ready: 500ms-2s, run: 2s-4s, stop: 200ms-1s}
  logEvery: 5s
