package checkpoint

import (
	"context"
	"strings"
)

// Names lists the checkpoints in the bucket, whether or not they are good.
func (s Store) Names(ctx context.Context) ([]string, error) {
	keys, err := s.Log.Bucket(s.Bucket).Keys(ctx, headPrefix)
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, headPrefix)
	}
	return keys, err
}
