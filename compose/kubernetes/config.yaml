# The orchestrator's config. Variables come from the Secret `retinue-env`.
model:
  default: ${RETINUE_MODEL}

mcp_servers: {}

platform_toolsets:
  api: [coding, mcp-*]

delegation:
  # Workers have to see the worktrees, so they lie on the shared volume and not in the orchestrator's home.
  worktree_folder: /workspace/worktrees
