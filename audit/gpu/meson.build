full_audit_sources += files(
  'blocks.c',
  'cuda.c',
  'cuda_hooks.c',
  'devices.c',
  'physical.c',
  'shared.c',
  'torch.c',
)
