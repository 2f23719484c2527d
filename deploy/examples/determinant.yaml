# A plug-in in C whose requests are jobs: they take a ticket, and run one at a time.
#
#   curl -X PUT localhost:5080/determinant/first --json '{"matrix":[[2,0],[0,3]]}'
#   curl 'localhost:5080/determinant/first?watch'
pipelines:
  determinant:
    plugin: determinant.so
    jobs: {max_running: 1, abandon_after: 10s, keep_for: 1h}
