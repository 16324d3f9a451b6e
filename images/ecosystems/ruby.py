"""Ruby, with Bundler and Rake."""

from .base import Ecosystem

RUBY = Ecosystem(
    name="Ruby",
    usual_check="bundle exec rake",
    tests=("*_spec.rb",),
    runner_files=(".rspec",),
    program_files={"rake": ("Rakefile",)},
    interpreters=r"ruby[\d.]*",
    launchers={"bundle exec": ""},
    dependency_files=("Gemfile", "*.gemspec"),
    build_files=("Rakefile",),
    interpreted=("*.rb",),
)
