package tenantapi

import (
	"context"
	"errors"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestAWorkspaceTakesOneUploadsRoomAtATime(t *testing.T) {
	u := NewUploads()
	first, err := u.take(t.Context(), "slow", MaxUploadBytes)
	testkit.OK(t, err)

	waited := make(chan error)
	ctx, giveUp := context.WithCancel(t.Context())
	for range 3 {
		go func() {
			_, err := u.take(ctx, "slow", MaxUploadBytes)
			waited <- err
		}()
	}
	for _, other := range []string{"b", "c"} {
		_, err := u.take(t.Context(), other, MaxUploadBytes)
		testkit.OK(t, err)
	}
	giveUp()
	for range 3 {
		if err := <-waited; !errors.Is(err, context.Canceled) {
			t.Fatalf("a second upload of one workspace: %v", err)
		}
	}

	first()
	_, err = u.take(t.Context(), "slow", MaxUploadBytes)
	testkit.OK(t, err)
}
