// Package webhook tells an HTTP receiver that a permission request waits for a person,
// and later how it was settled.
//
// A [Sender] posts [RequestWaiting] for a request that is still pending when its turn
// comes, and that an agent waits for. It posts [RequestSettled] only after that, and only
// if the receiver may have got the first. Posts are signed as Standard Webhooks, and tried
// again under the same id.
//
// Start a sender on every host: it runs on a relay of package bus, so one of a name is
// active. What is due follows from the log and from a mark for each announced request,
// so a sender that takes over loses nothing. A receiver that is slow or down holds up no
// command, and a post that fails holds up no other.
//
// No error or log record holds the secret, or more of the URL than its host.
package webhook
