// Package bus connects a host to any Watermill pub/sub, so that services in any
// language can follow sessions and take part in them.
//
// A [Relay] publishes the log's events, as CloudEvents 1.0 or as the task
// stream. Delivery is at least once and in the log's order, and an event has the
// same id each time. Of the hosts that run a relay of one name, one is active.
//
// A [Handler] takes allow, deny and set commands from a subscriber, and publishes
// a [Result] for each. A command that is delivered again is not run again.
//
// The bus authenticates nobody. Whoever may publish to the command topic may
// answer any request, so restrict that topic at the broker.
package bus
