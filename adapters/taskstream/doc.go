// Package taskstream speaks the task stream: the JSON objects that a desktop
// host passes between an agent and its UI, one a line.
//
// A [Reader] turns lines of either variant into commands, a [Writer] turns any
// session's events into lines of the first variant, and a [Bridge] joins a live
// agent to a host. All three only translate; the rules are in package fsm.
// Nothing unknown ever counts as an allow.
package taskstream
