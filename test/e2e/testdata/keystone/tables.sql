-- The columns of Keystone's that Corbel reads, in SQL that PostgreSQL and MariaDB both take.
CREATE TABLE project (id varchar(64) PRIMARY KEY, name varchar(64), domain_id varchar(64), parent_id varchar(64), enabled boolean, is_domain boolean);
CREATE TABLE "user" (id varchar(64) PRIMARY KEY, domain_id varchar(64), enabled boolean, created_at timestamp NULL, last_active_at date);
CREATE TABLE user_option (user_id varchar(64), option_id varchar(4), option_value text, PRIMARY KEY (user_id, option_id));
CREATE TABLE local_user (user_id varchar(64) PRIMARY KEY, name text);
CREATE TABLE nonlocal_user (user_id varchar(64) PRIMARY KEY, name text);
CREATE TABLE federated_user (user_id varchar(64) PRIMARY KEY, display_name text);
CREATE TABLE "group" (id varchar(64) PRIMARY KEY, domain_id varchar(64), name text);
CREATE TABLE identity_provider (id varchar(64) PRIMARY KEY, authorization_ttl integer);
CREATE TABLE user_group_membership (user_id varchar(64), group_id varchar(64), PRIMARY KEY (user_id, group_id));
CREATE TABLE expiring_user_group_membership (user_id varchar(64), group_id varchar(64), idp_id varchar(64), last_verified timestamp NULL, PRIMARY KEY (user_id, group_id, idp_id));
CREATE TABLE role (id varchar(64) PRIMARY KEY, name text, domain_id varchar(64));
CREATE TABLE implied_role (prior_role_id varchar(64), implied_role_id varchar(64), PRIMARY KEY (prior_role_id, implied_role_id));
CREATE TABLE assignment (type varchar(64), actor_id varchar(64), target_id varchar(64), role_id varchar(64), inherited boolean, PRIMARY KEY (type, actor_id, target_id, role_id, inherited));
CREATE TABLE system_assignment (type varchar(64), actor_id varchar(64), target_id varchar(64), role_id varchar(64), inherited boolean, PRIMARY KEY (type, actor_id, target_id, role_id, inherited));
CREATE TABLE revocation_event (id integer PRIMARY KEY, issued_before timestamp NULL, user_id varchar(64), audit_id varchar(32), audit_chain_id varchar(32), trust_id varchar(64), access_token_id varchar(64), consumer_id varchar(64));
CREATE TABLE service (id varchar(64) PRIMARY KEY, type text, enabled boolean, extra text);
CREATE TABLE endpoint (id varchar(64) PRIMARY KEY, service_id varchar(64), interface text, region_id text, url text, enabled boolean);

-- A small cloud, with one of each thing that a reader can get wrong.
INSERT INTO project VALUES
  ('<<keystone.domain.root>>', 'root', '<<keystone.domain.root>>', NULL, false, true),
  ('north', 'North', '<<keystone.domain.root>>', NULL, true, true),
  ('south', 'South', '<<keystone.domain.root>>', NULL, true, true),
  ('shut', 'Shut', '<<keystone.domain.root>>', NULL, false, true),
  ('top', 'top', 'north', 'north', true, false),
  ('mid', 'mid', 'north', 'top', true, false),
  ('leaf', 'leaf', 'north', 'mid', true, false),
  ('unset', 'unset', 'north', 'north', NULL, false),
  ('far', 'far', 'south', 'south', true, false);
INSERT INTO "user" VALUES
  ('ann', 'north', true, NULL, NULL), ('bo', 'north', true, NULL, NULL), ('cy', 'south', true, NULL, NULL),
  ('fed', 'north', true, NULL, NULL), ('lapsed', 'north', true, NULL, NULL), ('loop', 'north', true, NULL, NULL),
  ('off', 'north', NULL, NULL, NULL), ('walled', 'shut', true, NULL, NULL),
  ('idle', 'north', true, '2001-01-01 00:00:00', '2001-02-01'), ('exempt', 'north', true, '2001-01-01 00:00:00', NULL);
INSERT INTO user_option VALUES ('exempt', '1004', 'true');
INSERT INTO local_user VALUES ('ann', 'Ann');
INSERT INTO "group" VALUES ('crew', 'north', 'crew');
INSERT INTO identity_provider VALUES ('long', 52560000), ('none', NULL);
INSERT INTO user_group_membership VALUES ('bo', 'crew'), ('cy', 'crew');
INSERT INTO expiring_user_group_membership VALUES ('fed', 'crew', 'long', '2020-01-01 00:00:00'), ('lapsed', 'crew', 'none', '2020-01-01 00:00:00');
INSERT INTO role VALUES
  ('k-reader', 'reader', '<<null>>'), ('k-member', 'member', '<<null>>'), ('k-yin', 'yin', '<<null>>'), ('k-yang', 'yang', '<<null>>'),
  ('k-dev', 'dev', 'north'), ('k-orphan', 'orphan', 'deleted'), ('workspace-admin', 'impostor', '<<null>>');
INSERT INTO implied_role VALUES
  ('k-member', 'k-reader'), ('k-yin', 'k-yang'), ('k-yang', 'k-yin'), ('k-yang', 'k-reader'), ('k-dev', 'k-member'), ('k-orphan', 'k-reader');
INSERT INTO assignment VALUES
  ('UserProject', 'ann', 'top', 'k-member', false), ('UserProject', 'ann', 'top', 'k-reader', true),
  ('UserProject', 'ann', 'unset', 'k-member', false), ('UserProject', 'ann', 'far', 'workspace-admin', false),
  ('GroupProject', 'crew', 'mid', 'k-dev', false), ('GroupProject', 'crew', 'mid', 'k-dev', true),
  ('UserProject', 'bo', 'south', 'k-reader', true), ('UserProject', 'bo', 'south', 'k-member', false),
  ('UserDomain', 'cy', 'south', 'k-member', false),
  ('UserProject', 'loop', 'top', 'k-yin', false), ('UserProject', 'loop', 'far', 'k-orphan', false),
  ('UserProject', 'off', 'top', 'k-member', false), ('UserProject', 'walled', 'top', 'k-member', false),
  ('UserProject', 'idle', 'top', 'k-reader', false), ('UserProject', 'exempt', 'top', 'k-reader', false),
  ('UserProject', 'ghost', 'top', 'k-member', false);
INSERT INTO system_assignment VALUES ('UserSystem', 'cy', 'system', 'k-reader', true);
INSERT INTO service VALUES ('nova', 'compute', true, '{"name": "Nova"}');
INSERT INTO endpoint VALUES ('e1', 'nova', 'public', 'one', 'https://nova.example/%(project_id)s', true);
