suites += {
  'replay': files('changes.c', 'fixture.c', 'graphs.c', 'limits.c', 'loops.c', 'programs.c', 'steps.c', 'twins.c'),
  'replay_ops': files('ops.c', 'twins.c'),
}

awk = find_program('awk', required: false)
if awk.found()
  example = custom_target(
    input: meson.project_source_root() / 'docs' / 'replay.md',
    output: 'replay_example.c',
    command: [awk, '/^```/ { inside = $0 == "```c"; next } inside', '@INPUT@'],
    capture: true,
  )
  test('replay_example', executable('replay_example', example, dependencies: gradtape_dep))
endif
