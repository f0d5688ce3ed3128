package projections

import "encoding/json"

// Delivery says whether an agent was told how its request ended. In JSON it is true, false,
// or left out.
type Delivery uint8

// The values of a [Delivery].
const (
	// DeliveryUnknown is for a request that came through no link or hook, and for a hook's
	// refusal until it is known whether the agent used it.
	DeliveryUnknown Delivery = iota
	Undelivered
	Delivered
)

// String returns "true", "false" or nothing.
func (d Delivery) String() string {
	switch d {
	case Delivered:
		return "true"
	case Undelivered:
		return "false"
	}
	return ""
}

// MarshalJSON implements [json.Marshaler].
func (d Delivery) MarshalJSON() ([]byte, error) {
	if d == DeliveryUnknown {
		return []byte("null"), nil
	}
	return []byte(d.String()), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Delivery) UnmarshalJSON(data []byte) error {
	var delivered *bool
	switch err := json.Unmarshal(data, &delivered); {
	case err != nil:
		return err
	case delivered == nil:
		*d = DeliveryUnknown
	case *delivered:
		*d = Delivered
	default:
		*d = Undelivered
	}
	return nil
}
