package main

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnstile/turnstile/eventlog/natslog"
	"github.com/turnstile/turnstile/fsm"
)

// storeFlags are the flags that every command takes.
type storeFlags struct {
	dir, namespace, actor  string
	nats, creds, token     string
	tlsCA, tlsCert, tlsKey string
	domain, inboxPrefix    string
	replicas               int
	maxBytes               size
	// shaped is set if a flag or a variable says what a new namespace is to be like.
	shaped bool

	set *pflag.FlagSet
}

// The environment is read after parsing and never becomes a flag's default,
// since help would print it.
const (
	envAnnotation = "env"
	natsEnvPrefix = "TURNSTILE_NATS_"
)

// fromVariable has resolve fill in one of every command's flags from the environment.
func fromVariable(flag *pflag.Flag, variable string) {
	flag.Usage += " [$" + variable + "]"
	flag.Annotations = map[string][]string{envAnnotation: {variable}}
}

// labelFlag adds the --label of a command that opens sessions.
func labelFlag(set *pflag.FlagSet, labels *map[string]string) {
	set.StringToStringVar(labels, "label", nil, "label each session with `KEY=VALUE`; may be repeated")
	set.Lookup("label").DefValue = "" // Help would print the empty map as a default.
}

func (f *storeFlags) register(set *pflag.FlagSet) {
	f.set = set
	env := func(name, variable string) { fromVariable(set.Lookup(name), variable) }
	text := func(value *string, name, variable, usage string) {
		set.StringVar(value, name, *value, usage)
		env(name, variable)
	}
	f.namespace = natslog.DefaultNamespace
	text(&f.dir, "dir", "TURNSTILE_DIR", "keep the store in `DIR` instead of the user's data directory")
	text(&f.namespace, "namespace", "TURNSTILE_NAMESPACE", "`NAME` of one of the store's independent logs")
	text(&f.actor, "actor", "TURNSTILE_ACTOR", "record changes under `NAME` instead of the OS user's")
	text(&f.nats, "nats", "TURNSTILE_NATS", "use the NATS servers at `URL`[,URL...] instead of a directory")
	text(&f.creds, "creds", natsEnvPrefix+"CREDS", "`FILE` with NATS credentials, or with an nkey seed")
	text(&f.token, "token", natsEnvPrefix+"TOKEN", "NATS `TOKEN`")
	text(&f.tlsCA, "tls-ca", natsEnvPrefix+"TLS_CA", "`FILE` of the authorities that sign the NATS servers' certificates")
	text(&f.tlsCert, "tls-cert", natsEnvPrefix+"TLS_CERT", "client certificate `FILE` for NATS")
	text(&f.tlsKey, "tls-key", natsEnvPrefix+"TLS_KEY", "private key `FILE` of --tls-cert")
	text(&f.domain, "domain", natsEnvPrefix+"DOMAIN", "`NAME` of the JetStream domain")
	text(&f.inboxPrefix, "inbox-prefix", natsEnvPrefix+"INBOX_PREFIX", "`PREFIX` of the subjects that NATS replies arrive on")
	set.IntVar(&f.replicas, "replicas", 1, "keep a new namespace on `N` NATS servers")
	env("replicas", natsEnvPrefix+"REPLICAS")
	set.Var(&f.maxBytes, "max-bytes", "give each of a new namespace's two NATS streams a quota of `SIZE`, such as 10GiB")
	env("max-bytes", natsEnvPrefix+"MAX_BYTES")
}

// resolve returns the flags with the environment and the defaults filled in.
func (f *storeFlags) resolve(getenv func(string) string) (storeFlags, error) {
	var err error
	var natsOnly string
	f.set.VisitAll(func(flag *pflag.Flag) {
		variable := flag.Annotations[envAnnotation][0]
		switch value := getenv(variable); {
		case flag.Changed && flag.Value.String() == "":
			// An unset shell variable must not select the default store.
			err = usagef("--%s is empty", flag.Name)
		case flag.Changed && strings.HasPrefix(variable, natsEnvPrefix):
			natsOnly = flag.Name
		case !flag.Changed && value != "" && flag.Value.Set(value) != nil:
			err = usagef("%s is not a valid --%s", variable, flag.Name)
		}
	})
	r := *f
	r.shaped = f.maxBytes.bytes > 0 || f.set.Changed("replicas") || getenv(natsEnvPrefix+"REPLICAS") != ""
	if f.set.Changed("dir") {
		r.nats = ""
	}
	switch {
	case err != nil:
	case f.set.Changed("dir") && f.set.Changed("nats"):
		err = usagef("--dir and --nats name two stores; give one")
	case r.nats == "" && natsOnly != "":
		err = usagef("--%s needs --nats", natsOnly)
	case r.nats != "" && (r.tlsCert == "") != (r.tlsKey == ""):
		err = usagef("--tls-cert and --tls-key go together")
	case r.nats == "" && r.dir == "":
		r.dir, err = dataDir(runtime.GOOS, getenv)
	}
	return r, err
}

func dataDir(goos string, getenv func(string) string) (string, error) {
	base, below := getenv("HOME"), ".local/share"
	switch xdg := getenv("XDG_DATA_HOME"); {
	case goos == "windows":
		base, below = getenv("LocalAppData"), ""
	case filepath.IsAbs(xdg):
		base, below = xdg, ""
	case goos == "darwin":
		below = "Library/Application Support"
	}
	if base == "" {
		return "", usagef("this user has no data directory; give --dir or set TURNSTILE_DIR")
	}
	return filepath.Join(base, below, "turnstile"), nil
}

// author reads --actor: a user's name, or "user:NAME" or "service:NAME".
func (f storeFlags) author() fsm.Actor {
	name := f.actor
	if name == "" {
		if current, err := user.Current(); err == nil {
			name = current.Username
		}
	}
	if kind, id, _ := strings.Cut(name, ":"); id != "" && slices.Contains([]string{fsm.ActorUser, fsm.ActorService}, kind) {
		return fsm.Actor{Kind: kind, ID: id}
	}
	return fsm.Actor{Kind: fsm.ActorUser, ID: cmp.Or(name, "uid "+strconv.Itoa(os.Getuid()))}
}
