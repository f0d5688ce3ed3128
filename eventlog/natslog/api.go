package natslog

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	fastjson "github.com/goccy/go-json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnstile/turnstile/eventlog"
)

// JetStream's error codes.
const (
	codeAccountFull      = 10002
	codeUnavailable      = 10008
	codeServerFull       = 10023
	codeTooManyStreams   = 10027
	codeNoMessage        = 10037
	codeAccountDisabled  = 10039
	codeNoRoomToReserve  = 10047
	codeTooLarge         = 10054
	codeStreamExists     = 10058
	codeNoStream         = 10059
	codeSubjectsTaken    = 10065
	codeWrongSequence    = 10071
	codeStoreFailed      = 10077
	codeMaxBytesRequired = 10113
	codeNoTier           = 10120
	codeMaxBytesTooHigh  = 10122
	codeDuplicateInUse   = 10158
	codeSequenceUnknown  = 10163
	codeSequenceInFlight = 10164
)

// apiError is the server's refusal of a request.
type apiError struct {
	Status      int    `json:"code"`
	Code        int    `json:"err_code"`
	Description string `json:"description"`
}

func (e *apiError) Error() string { return fmt.Sprintf("JetStream: %s (%d)", e.Description, e.Code) }

// Is gives a refusal its meaning in the log's terms.
func (e *apiError) Is(target error) bool {
	if e.Code == codeTooLarge {
		return target == eventlog.ErrTooLarge
	}
	return target == eventlog.ErrUnavailable
}

func (e *apiError) transient() bool {
	switch e.Code {
	case codeUnavailable, codeStoreFailed, codeDuplicateInUse, codeSequenceUnknown, codeSequenceInFlight:
		return true
	}
	return e.Status == http.StatusTooManyRequests
}

func hasCode(err error, code int) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && refusal.Code == code
}

// response holds what the log needs of any of JetStream's responses.
type response struct {
	Error *apiError `json:"error"`

	// Of a publish.
	Stream string `json:"stream"`
	Seq    uint64 `json:"seq"`
	Count  int    `json:"count"`

	// Of a stream's creation or description.
	Config *jetstream.StreamConfig `json:"config"`
	State  struct {
		Messages uint64            `json:"messages"`
		FirstSeq uint64            `json:"first_seq"`
		Deleted  uint64            `json:"num_deleted"`
		LastSeq  uint64            `json:"last_seq"`
		Subjects map[string]uint64 `json:"subjects"`
	} `json:"state"`
	Cluster struct {
		Leader string `json:"leader"`
		// LeaderSince tells one term of a leader from its next. Older servers leave it out.
		LeaderSince string `json:"leader_since"`
		Replicas    []struct {
			// Active is how long ago the leader heard from it, or 0 if it never has.
			Active time.Duration `json:"active"`
		} `json:"replicas"`
	} `json:"cluster"`
	Total int `json:"total"`

	// Of a get.
	Message *struct {
		Subject string `json:"subject"`
		Seq     uint64 `json:"seq"`
		Header  []byte `json:"hdrs"`
		Data    []byte `json:"data"`
	} `json:"message"`
}

// ask sends msg once and decodes the response.
func (c *call) ask(msg *nats.Msg) (response, error) {
	var r response
	reply, err := c.request(msg)
	if err != nil {
		return r, err
	}
	if err := fastjson.Unmarshal(reply.Data, &r); err != nil {
		return r, fmt.Errorf("%w in JetStream's format: %w", errNoReply, err)
	}
	if r.Error != nil {
		return r, c.judge(r)
	}
	return r, nil
}

// invoke calls an endpoint of JetStream until it answers, and until check, if
// there is one, accepts the answer.
func invoke[Request any](c *call, endpoint string, request Request, check func(response) error) (r response, err error) {
	body, err := fastjson.Marshal(request)
	if err != nil {
		return r, fmt.Errorf("%w: %w", eventlog.ErrInvalid, err)
	}
	err = c.retry(func() (err error) {
		r, err = c.ask(&nats.Msg{Subject: c.api + endpoint, Data: body})
		if err == nil && check != nil {
			err = check(r)
		}
		return err
	})
	return r, err
}

type infoRequest struct {
	Subjects string `json:"subjects_filter,omitempty"`
	Offset   int    `json:"offset,omitempty"`
}

// info describes a stream as its leader sees it.
func (c *call) info(stream string, request infoRequest) (response, error) {
	return invoke(c, "STREAM.INFO."+stream, request, func(r response) error {
		// During an election any replica answers, however far behind.
		if r.Config == nil || r.Config.Replicas > 1 && r.Cluster.Leader == "" {
			return errBehind
		}
		return nil
	})
}

func (c *call) purge(stream, subject string, before uint64) error {
	_, err := invoke(c, "STREAM.PURGE."+stream, jetstream.StreamPurgeRequest{Subject: subject, Sequence: before}, nil)
	return err
}

type getRequest struct {
	Seq      uint64 `json:"seq,omitempty"`
	LastFor  string `json:"last_by_subj,omitempty"`
	NextFor  string `json:"next_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`

	LastForEach []string `json:"multi_last,omitempty"`
	NoHeaders   bool     `json:"no_hdr,omitempty"`
}

// message is a stored message. The zero message stands for none.
type message struct {
	seq     uint64
	subject string
	header  nats.Header
	data    []byte
}

// isFrom reports whether a message came from a stream. A mirror answers the
// stream's direct gets too, whatever its own settings say, from its own content.
func isFrom(stream string, msg *nats.Msg) bool {
	return msg.Header.Get(jetstream.StreamHeader) == stream
}

// delivered reads a message that came by direct get or by republishing.
func delivered(msg *nats.Msg) message {
	return message{
		seq: number(msg.Header, jetstream.SequenceHeader), subject: msg.Header.Get(jetstream.SubjectHeader),
		header: msg.Header, data: msg.Data,
	}
}

// number returns the number that the server put in a header, or 0.
func number(header nats.Header, key string) uint64 {
	n, _ := strconv.ParseUint(header.Get(key), 10, 64)
	return n
}

// previous returns the sequence of the message before m on its subject. The
// server stores the condition of each publish, which so chains a session.
func (m message) previous() uint64 {
	return number(m.header, jetstream.ExpectedLastSubjSeqHeader)
}

// get asks the stream's leader for one message. A direct get is faster, but
// any replica may answer it, and under load a third of their answers are stale.
func (c *call) get(stream string, request getRequest) (message, error) {
	r, err := invoke(c, "STREAM.MSG.GET."+stream, request, nil)
	if hasCode(err, codeNoMessage) {
		return message{}, nil
	}
	if err != nil || r.Message == nil {
		return message{}, err
	}
	header, _ := nats.DecodeHeadersMsg(r.Message.Header) // a message of another's may have none
	return message{seq: r.Message.Seq, subject: r.Message.Subject, header: header, data: r.Message.Data}, nil
}
