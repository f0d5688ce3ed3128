package main

import (
	"github.com/spf13/cobra"

	"github.com/turnstile/turnstile/adapters/codex"
)

// gateCommand is the hook that the proxy has Codex run. It opens no store.
func (a *app) gateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "gate SOCKET", Short: "Ask a proxy about one of Codex's tool calls", Hidden: true, Args: exactArgs(1),
		RunE: func(c *cobra.Command, args []string) error { return codex.Gate(c.Context(), args[0], a.stdin, a.out) },
	}
}
