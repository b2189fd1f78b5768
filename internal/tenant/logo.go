package tenant

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/content"
	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// Limits on a logo.
const (
	maxLogoURLBytes = 2048
	maxImageBytes   = 256 << 10
)

// rasterTypes can hold no script, as SVG can.
var rasterTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// checkLogo reports why a page could not safely show a logo.
func checkLogo(logo string) error {
	head, encoded, _ := strings.Cut(logo, ";base64,")
	mediaType, inline := strings.CutPrefix(head, "data:")
	if !inline {
		if iam.WebURL(logo) == nil || len(logo) > maxLogoURLBytes {
			return problem.Newf(problem.BadRequest, "logoUrl must be an http(s) URL of up to %d bytes with no password, or a data: URL of an image", maxLogoURLBytes)
		}
		return nil
	}
	switch image, err := base64.StdEncoding.DecodeString(encoded); {
	case !slices.Contains(rasterTypes, mediaType) || err != nil:
		return problem.Newf(problem.BadRequest, "a data: URL in logoUrl must be base64 of one of %s", strings.Join(rasterTypes, ", "))
	case len(image) > maxImageBytes || len(encoded) > 2*maxImageBytes:
		return problem.Newf(problem.TooLarge, "the image in logoUrl is over the limit of %d KiB", maxImageBytes>>10)
	case !slices.Contains(rasterTypes, http.DetectContentType(image)):
		return problem.Newf(problem.BadRequest, "logoUrl says that it is %s, but holds no such image", mediaType)
	}
	return nil
}

var (
	putLogo = content.Scoped(`INSERT INTO corbel_logos (tenant, digest, url, saved_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, digest) DO UPDATE SET saved_at = excluded.saved_at`)
	getLogo = content.Scoped(`SELECT url FROM corbel_logos WHERE tenant = $1 AND digest = $2`)
	// The latest few stay, since writes under way may yet refer to them.
	pruneLogos = content.Scoped(`DELETE FROM corbel_logos WHERE tenant = $1 AND digest <> $2
		AND digest NOT IN (SELECT digest FROM corbel_logos WHERE tenant = $1 ORDER BY saved_at DESC LIMIT 8)`)
)

// saveLogo stores a logo, and returns the digest by which the workspace's record gives it force.
func (s *Service) saveLogo(ctx context.Context, in *iam.Domain, logo string) (digest string, _ error) {
	if logo == "" {
		return "", nil
	}
	if err := checkLogo(logo); err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(logo))
	digest = hex.EncodeToString(sum[:16])
	return digest, s.Content.Tenant(in.Tenant()).Atomically(ctx, func(t content.Tenant) error {
		_, err := t.Exec(ctx, putLogo, digest, logo, content.Time(iam.Now()))
		if err == nil {
			_, err = t.Exec(ctx, pruneLogos, in.Workspace.Logo)
		}
		return err
	})
}

type logoID struct{ tenant, digest string }

// logo returns a workspace's logo, as far as it can be read.
func (s *Service) logo(ctx context.Context, d *iam.Domain) string {
	if d.Workspace.Logo == "" {
		return ""
	}
	id := logoID{d.Tenant(), d.Workspace.Logo}
	logo, known := s.logos.Get(id)
	if !known {
		s.extra(ctx, "read a logo", func(ctx context.Context) error {
			found, err := s.Content.Tenant(id.tenant).Column[string](ctx, getLogo, id.digest)
			if len(found) > 0 {
				logo = found[0]
				s.logos.Add(id, logo)
			}
			return err
		})
	}
	return logo
}

// Badge is what a page shows of a workspace, less the bytes of any image.
type Badge struct {
	ID, Name string
	// A logo is at an address, or else is an image that is stored here and has a digest.
	LogoAddress, ImageDigest string
}

// BadgeOf returns a workspace's badge. Far more logos are remembered this way than whole.
func (s *Service) BadgeOf(ctx context.Context, d *iam.Domain) Badge {
	b, id := Badge{ID: d.ID, Name: cmp.Or(d.Name, d.ID)}, logoID{d.Tenant(), d.Workspace.Logo}
	address, known := s.logoAddresses.Get(id)
	if !known {
		if address = s.logo(ctx, d); address == "" {
			return b
		} else if strings.HasPrefix(address, "data:") {
			address = ""
		}
		s.logoAddresses.Add(id, address)
	}
	if b.LogoAddress = address; address == "" {
		b.ImageDigest = id.digest
	}
	return b
}
