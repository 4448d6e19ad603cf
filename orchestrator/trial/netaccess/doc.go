// Package netaccess decides what each process of an attempt can fetch, and connects it to a proxy of package egress.
//
// A check, a solution and a sidecar each get what they fetched for that task at freeze, and the open part of the recording. A subject and
// its services get the open part and the live hosts. A reviewer gets nothing.
//
// A check that fails after a request in vain makes its trial errored, unless a control shows that the subject caused the request. With a
// proved solution, it is errored if the host is recorded and the solution now fails in the same way. Without one, it is errored if the
// host is recorded or the check asks in vain on the untouched workspace too.
package netaccess
