suites += {
  'memory': files('memory_test.c'),
  'threads': files('threads_test.c'),
  'buffer': files('buffer_test.c'),
  'printf': files('printf_test.c'),
  'context': files('context_test.c'),
  'handles': files('handles_test.c'),
  'tensor': files('tensor_test.c'),
  'callbacks': files('callbacks_test.c'),
  'version': files('version_test.c'),
}
