// Package acp connects Turnstile to agents that speak the Agent Client Protocol,
// version 1 or 2.
//
// A [Proxy] stands between an editor and a live agent. Lines pass byte for byte
// and in order, except that a permission request gets exactly one reply, from
// whichever host answers first; that wanted settings are sent to the agent; and
// that prompts wait until a loaded session is back in its settings.
//
// A [Tracker] turns the same messages into commands, for recorded traffic. A
// [Profile] tells both what one agent means by its modes and options.
package acp
