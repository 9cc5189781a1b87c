// `make wheel` links this into every binary. The libstdc++ of manylinux_2_28 predates C++20, and of
// what voxops takes from a later one, torch's own libraries bring everything but these functions.

#include <cstddef>
#include <sstream>
#include <string>

template std::string std::stringbuf::str() const&;
// The first calls this one, and not every binary links torch.
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t,
                                           std::size_t);
