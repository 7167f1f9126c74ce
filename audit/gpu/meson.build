full_audit_sources += files(
  'blocks.c',
  'cuda.c',
  'cuda_hooks.c',
  'cuda_queues.c',
  'devices.c',
  'held.c',
  'physical.c',
  'queued.c',
  'shared.c',
  'torch.c',
)
