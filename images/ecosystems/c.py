"""C, C++ and the languages that are built beside them."""

from .base import Ecosystem, words
from .setups import ShippedImage

C = Ecosystem(
    name="C and C++",
    image=ShippedImage(
        name="build",
        summary="a C and C++ toolchain and Python's headers",
        packages=words("g++ gcc libc6-dev pkg-config python3-dev"),
        programs=words("cc gcc g++ c++ pkg-config"),
        lacking=r"(cc|g\+\+|c\+\+)'?( failed)?: (No such file|(command )?not found)|Python\.h: No such file"
        r"|No such file or directory: '[\w-]*(cc|g\+\+|c\+\+)'|Unknown compiler|No CMAKE_C\w*_COMPILER|linker `cc` not"
        r"|needs? a C(\+\+)? compiler|no acceptable C compiler",
    ),
    program_files={"ctest": ("CMakeLists.txt",)},
    build_files=words("Makefile.am Makefile.in configure configure.ac CMakeLists.txt *.cmake meson.build"),
    compiled=words("*.c *.h *.cc *.cpp *.cxx *.hh *.hpp *.hxx *.m *.mm *.s *.S *.f *.f90 *.cu *.zig"),
    builders=words("cc gcc g++ c++ clang clang++ gfortran zig cmake meson ninja $CC $CXX"),
)
