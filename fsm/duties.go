package fsm

// Duties is what a state asks of the owner of a link.
type Duties struct {
	// Ended says why the owner no longer holds the agent. It must stop the agent's
	// turn, and refuse its requests and prompts.
	Ended error
	// Resume says that the owner was taken for dead, and must attach again.
	Resume bool

	// Cancel says that the agent's turn must stop.
	Cancel bool
	// Replies holds how requests ended that the agent has not been told of. An allow
	// must be released first.
	Replies []Resolution
	// Sets holds the settings whose wishes are due, in order.
	Sets []Setting
	// Narrows says that a mode in Sets is narrower, and that the agent would not apply
	// it to a turn under way.
	Narrows bool
}

// Duties returns what the owner of an epoch has to do.
func (s State) Duties(epoch uint64) Duties {
	switch {
	case s.Erased:
		return Duties{Ended: ErrErased}
	case s.Link.Epoch != epoch:
		return Duties{Ended: failf(ErrFenced, "another host has attached the session; load it again to take it back")}
	case s.Phase == Closed:
		return Duties{Ended: s.wrongPhase(), Replies: s.Undelivered}
	case !s.Link.Live && (s.memory.Whole || s.Link.Remote):
		return Duties{Ended: failf(ErrFenced, "the link of epoch %d has ended", epoch)}
	case !s.Link.Live:
		return Duties{Resume: true}
	}
	duties := Duties{Cancel: s.Turn.Cancelled, Replies: s.Undelivered, Sets: s.Due()}
	for _, setting := range duties.Sets {
		duties.Narrows = duties.Narrows || s.narrowsTooLate(setting.Name, setting.Wish)
	}
	return duties
}
