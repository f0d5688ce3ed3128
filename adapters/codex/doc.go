// Package codex stands between Codex's app-server and its client, and reads their saved
// traffic.
//
// Each thread is a session, whose mode is written approvalPolicy/sandbox. A [Proxy] records
// a thread's settings, turns and approvals, lets any host answer and change them, and has
// Codex run [Gate] before each tool call, so that deny and ask rules hold in every mode.
// Whatever it has no reason to change passes byte for byte.
package codex
