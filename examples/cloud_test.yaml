# What cloud.yaml should mean: corbel test examples/cloud.yaml examples/cloud_test.yaml

- kind: expect
  name: a team's role reaches the projects below its own
  user_id: milo
  target: project:web-staging
  allowed: [compute:servers:delete, compute:servers:list]
  denied: [compute:quotas:update, compute:hypervisors:list]
  roles: [member, reader]

- kind: expect
  name: tenants stay apart
  user_id: mara
  target: project:lab
  denied: [compute:servers:list]

- kind: expect
  name: a delegate has only the delegated roles
  user_id: milo
  delegation_context: {project_id: web, role_ids: [reader]}
  target: project:web
  allowed: [compute:servers:list]
  denied: [compute:servers:delete]
  cause: role_not_delegated

- kind: expect_only
  name: nobody else changes quotas
  target: project:web
  operation: compute:quotas:update
  user_ids: [ada, mara]
