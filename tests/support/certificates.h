#ifndef ADAPTPOOL_TESTS_SUPPORT_CERTIFICATES_H_
#define ADAPTPOOL_TESTS_SUPPORT_CERTIFICATES_H_

#include <string>

namespace adaptpool::test {

// The path of one of the files that make_certificates.sh lists, such as "ca.crt" or "client.key".
// They are made on first use, and removed when the program exits.
std::string CertificatePath(const std::string& file_name);

}  // namespace adaptpool::test

#endif  // ADAPTPOOL_TESTS_SUPPORT_CERTIFICATES_H_
