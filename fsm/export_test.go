package fsm

import "fmt"

// OnIllegalTransition has each transition that a machine lacks reported, until the
// function that it returns is called.
func OnIllegalTransition(report func(string)) (stop func()) {
	watch := func(stray func(from string, on trigger)) {
		sessionMachine.stray, permissionMachine.stray, restoreMachine.stray = stray, stray, stray
	}
	watch(func(from string, on trigger) { report(fmt.Sprintf("%s from %s", on, from)) })
	return func() { watch(nil) }
}
