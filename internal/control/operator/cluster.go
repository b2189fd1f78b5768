package operator

import (
	"context"
	"io"
	"time"

	"github.com/corbel-iam/corbel/internal/audit"
	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/control/backup"
	"github.com/corbel-iam/corbel/internal/control/members"
	"github.com/corbel-iam/corbel/internal/control/secrets"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/svid"
)

// ClusterStatus reports on the cluster, even when it has no leader.
func (s *Service) ClusterStatus(ctx context.Context, by svid.Peer) (members.Report, error) {
	if err := s.Permit(by, iam.OpClusterRead); err != nil {
		return members.Report{}, err
	}
	return s.Members.Do(ctx, members.Request{})
}

// ChangeCluster removes or readmits a node, or moves the leadership.
func (s *Service) ChangeCluster(ctx context.Context, by svid.Peer, r members.Request) (members.Report, error) {
	if err := s.change(ctx, by, iam.OpClusterManage, "cluster", r); err != nil {
		return members.Report{}, err
	}
	return s.Members.Do(ctx, r)
}

// RotateKey seals every secret under a new tier key.
func (s *Service) RotateKey(ctx context.Context, by svid.Peer) (secrets.Rotation, error) {
	if err := s.change(ctx, by, iam.OpSecretsManage, "secrets.rotate-key", struct{}{}); err != nil {
		return secrets.Rotation{}, err
	}
	return s.Vault.Rotate(ctx)
}

// Backup calls begin with a version, and then writes a backup at that version.
// Writes go on meanwhile.
func (s *Service) Backup(ctx context.Context, by svid.Peer, begin func(iam.Version), w io.Writer) error {
	takenAt := time.Now()
	return s.view(ctx, by, iam.OpClusterBackup, func(authz *store.Snapshot) error {
		write := func(groups ...*store.Snapshot) error {
			version := s.Source.Version(authz.Applied().Index)
			if err := audit.Record(s.Audit, "backup", by.ID.String(), exportEvent{version}); err != nil {
				return err
			}
			if s.Content.URL != "" { // once it has begun, a failure can no longer say why
				if err := s.Content.Ready(ctx); err != nil {
					return err
				}
			}
			begin(version)
			return backup.Write(ctx, w, takenAt, s.Content, groups...)
		}
		if s.Vault.Writer() == s.Writer.Writer {
			return write(authz)
		}
		// The secrets are read second, as they are written first: every record finds its own.
		return s.Vault.Writer().View(ctx, func(sealed *store.Snapshot) error { return write(authz, sealed) })
	})
}
