// Package originals keeps what the audit needs of a project that came with the image. The run holds a project from `files` whole,
// but of an image it holds only the digest, and `verify` must reach the same verdict without that image.
package originals
