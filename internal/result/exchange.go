package result

// Exchange describes an all-to-all point.
type Exchange struct{}
