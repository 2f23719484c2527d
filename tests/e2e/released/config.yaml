pipelines:
  rows: {table: rows}
  share:
    params: {parts: bigint}
    key: none
    command: SELECT b.n, share(b.parts) AS part FROM batch b
    jobs: {max_running: 1, lease: 1s}
