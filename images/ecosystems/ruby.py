"""Ruby, with Bundler and Rake."""

from .base import Ecosystem, usual_check

RUBY = Ecosystem(
    name="Ruby",
    find_check=usual_check("Rakefile", "bundle exec rake"),
    tests=("*_spec.rb",),
    runner_files=(".rspec",),
    program_files={"rake": ("Rakefile",)},
    interpreters=r"ruby[\d.]*",
    launchers={"bundle exec": ""},
    dependency_files=("Gemfile", "*.gemspec"),
    build_files=("Rakefile",),
    interpreted=("*.rb",),
)
