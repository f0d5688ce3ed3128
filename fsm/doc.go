// Package fsm holds the rules of an agent session.
//
// [Decide] turns a [Command] into events or refuses it, and [Evolve] applies an
// event to a [State]. Both are pure: time, actor and hooks arrive in an [Env],
// so every host that sees the same events reaches the same state. An event
// carries what was decided, and Evolve never checks a rule again.
//
// A State is a value. Decide and Evolve never change the one they are given,
// and callers must not change its slices and maps; [State.Clone] makes a copy
// that is theirs.
//
// Later releases add commands, events and struct fields. Name the fields in
// literals, and let a type switch on events pass over those it does not know.
package fsm
