//go:build !unix

package main

import (
	"errors"
	"fmt"
)

func (p *process) pause() (resume func() error, err error) {
	return nil, fmt.Errorf("pause %s: %w; run the harness on Linux or macOS", p.name, errors.ErrUnsupported)
}
