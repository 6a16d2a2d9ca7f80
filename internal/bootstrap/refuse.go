package bootstrap

import (
	"context"
	"time"
)

// Refuse joins the job only to have the other ranks' start fail with cause. It suits an identity
// from FromAllGather, whose ranks have just met, so that it does not wait long for them.
func Refuse(ctx context.Context, id Identity, cause error) {
	const timeout = 10 * time.Second
	if group, err := Join(ctx, id, timeout); err == nil {
		group.Abandon(cause)
	}
}
