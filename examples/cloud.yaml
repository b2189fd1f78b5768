# A small cloud with OpenStack's five personas: corbel apply --data DIR examples/cloud.yaml

# Places
- {kind: domain, id: acme, name: Acme}
- {kind: project, id: web, name: web, domain_id: acme}
- {kind: project, id: web-staging, name: web-staging, domain_id: acme, parent_id: web}
- {kind: project, id: billing, name: billing, domain_id: acme}
- {kind: domain, id: globex, name: Globex}
- {kind: project, id: lab, name: lab, domain_id: globex}
- {kind: domain, id: default, name: Default}

# Operations. An alias lets a service ask by its policy rule's name.
- {kind: operation, name: "compute:servers:list", aliases: ["os_compute_api:servers:index"]}
- {kind: operation, name: "compute:servers:show"}
- {kind: operation, name: "compute:servers:create"}
- {kind: operation, name: "compute:servers:delete", aliases: ["os_compute_api:servers:delete"]}
- {kind: operation, name: "compute:quotas:show"}
- {kind: operation, name: "compute:quotas:update"}
- {kind: operation, name: "network:ports:list"}
- {kind: operation, name: "network:ports:create"}
# A privileged operation is matched only by its exact name, or by *:*:*.
- {kind: operation, name: "compute:hypervisors:list", privileged: true}
- {kind: operation, name: "network:ports:bind", privileged: true}

# Roles
- {kind: role, id: reader, name: reader, permissions: ["*:*:list", "*:*:show"]}
- {kind: role, id: member, name: member, implies: [reader], permissions: ["compute:servers:*", "network:ports:*"]}
- {kind: role, id: manager, name: manager, implies: [member], permissions: ["compute:quotas:*"]}
- {kind: role, id: admin, name: admin, implies: [manager], permissions: ["*:*:*"]}
- {kind: role, id: service, name: service, permissions: ["network:ports:bind"]}

# Rhea reads one project.
- {kind: user, id: rhea, name: rhea, domain_id: acme}
- {kind: grant, actor: "user:rhea", role_id: reader, target: "project:web"}

# Milo is a member of web and of all below it, through his team.
- {kind: user, id: milo, name: milo, domain_id: acme}
- {kind: group, id: web-team, name: web-team, domain_id: acme}
- {kind: membership, group_id: web-team, user_id: milo}
- {kind: grant, actor: "group:web-team", role_id: member, target: "project:web", reach: subtree}

# Mara manages Acme.
- {kind: user, id: mara, name: mara, domain_id: acme}
- {kind: grant, actor: "user:mara", role_id: manager, target: "domain:acme", reach: subtree}

# Ada runs the cloud.
- {kind: user, id: ada, name: ada, domain_id: default}
- {kind: grant, actor: "user:ada", role_id: admin, target: system, reach: subtree}

# Nova's own user binds ports in any project.
- {kind: user, id: nova, name: nova, domain_id: default}
- {kind: grant, actor: "user:nova", role_id: service, target: system, reach: below}

# Every service may ask, about anything.
- {kind: caller, spiffe_id: "spiffe://corbel.local/service/*", class: core, targets: [system]}
